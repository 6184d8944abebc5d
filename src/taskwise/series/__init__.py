"""Forecasting many series at once: simple experts, and a policy that reads each series to weigh them.

An *expert* is one way to forecast: a season, a level that is smoothed at some rate, and a trend. All experts
run on all series as a few matrix products. The *policy* is Shu's h(D; θ). From the experts' errors on one
series, and from what is usual in its *panel* (the table's series together), it gives the experts' weights
and the quantiles around their weighted forecast.
"""
