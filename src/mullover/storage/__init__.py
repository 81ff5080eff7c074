"""What is kept on disk: the sample store, and folders that belong to one job."""
