"""One confined process for each job. This package knows nothing of compilers, and imports quickly."""
