"""The store on PostgreSQL. Only `store` may be imported without psycopg."""
