"""Feeding, drinking, bathing and dressing, for a patient whom the demonstrations do not describe.

The tasks are those of "Assistive Gym: A Physics Simulation Framework for Assistive Robotics".
"""
