"""From pictures to region features."""
