"""One small reader for each experiment tracker. Each gives a `Source`, or None for what is not its tracker's."""
