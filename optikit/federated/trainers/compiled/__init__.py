"""The compiled trainer: the built-in RNN, GRU and MLP without torch or BLAS.

A model's step is written once, in ordinary Python, as a short list of matrix instructions over one block of
memory (`passes`, `network`, `program`). One numba function runs such lists (`kernels`), with every
instruction in explicit SIMD code (`instructions`, `formulas`, `vectors`). So a single compilation serves
every model and size.
"""
