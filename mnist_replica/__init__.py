"""The classic between-graph replicated MNIST trainer.

Every task runs this same program. A parameter server (PS) only holds variables. Each worker
builds its own copy of the graph, reads the variables from the PS, and sends gradients back.
Start reading at `train.py`.
"""
