"""From a study's store to statistics, a page, and the files to deploy."""
