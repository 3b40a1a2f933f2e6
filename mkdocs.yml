# The configuration lies inside docs/, since it is installed with the pages: an installed playground builds them too.
INHERIT: docs/tooling/site.yml
