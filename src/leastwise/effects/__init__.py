"""What each input does to the average prediction."""
