"""The jobs of a store in SQL that no one database owns. A database brings its schema and its transactions."""
