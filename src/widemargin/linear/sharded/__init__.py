"""The linear solver over blocks of rows, out of core or on a cluster."""
