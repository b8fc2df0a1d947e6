"""One stage of judging: it predicts, fits, certifies and explains, all in memory."""
