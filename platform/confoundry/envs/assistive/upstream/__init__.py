"""The adapter for a copy of Assistive Gym that the user brings."""
