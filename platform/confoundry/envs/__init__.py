"""Environments, their experts, roll-outs and scoring."""
