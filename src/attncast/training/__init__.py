"""The training loop, with its losses, optimizer and learning rate schedules."""
