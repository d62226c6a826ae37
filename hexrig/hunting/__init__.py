"""The rules that tell faults apart, steer a hunt, and keep it from false alarms."""
