"""Tables as people save them: the file, its cells, its columns as features, and writing one back."""
