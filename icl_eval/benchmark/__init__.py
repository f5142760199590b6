"""The pan-cancer benchmark: built from two public repositories, and split in two ways."""
