"""What the files in cluster/ name for `ray up`. Users keep edited copies of those, so these modules never move."""
