"""The Beam driver. Its steps send each other small messages, and rows wait in a scratch folder."""
