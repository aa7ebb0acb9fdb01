"""Reinforcement learning helped by confounded demonstrations."""
