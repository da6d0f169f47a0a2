"""The processor and viewers on other computers. The controller itself never listens beyond loopback."""
