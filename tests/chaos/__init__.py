"""Jobs save and restore while everything around the server fails; then the books are audited."""
