"""The rules that raise and clear alerts, and the reasons that alerts give."""
