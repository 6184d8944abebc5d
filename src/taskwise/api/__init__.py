"""fit, load, adapt and predict. Users import these from `taskwise` itself."""
