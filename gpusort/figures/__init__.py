"""What a job says of itself: its progress, its timeline, and the figures that follow from that."""
