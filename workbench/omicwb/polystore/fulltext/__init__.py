"""Run the text and key-value island: ranked search by SQLite's FTS5, and ranges of keys.

Queries use `engine`, and the planner reads them with `body`. `polystore.text` and the commands
store a text with `snapshot` and `reports`, search it with `ranking`, and scan it with `cells`.
"""
