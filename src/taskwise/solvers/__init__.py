"""Batched solvers for the learners' inner problems, one to a file.

Every linear system here is positive definite and is solved by Cholesky or conjugate gradients. Batched
LU is avoided on purpose: on the CPU it can hang or be wrong above about 150 rows (pytorch issue 142815).
"""
