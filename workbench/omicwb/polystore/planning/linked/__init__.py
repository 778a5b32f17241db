"""Plan the queries that read tables linked to PostgreSQL."""
