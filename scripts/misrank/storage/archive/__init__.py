"""A study's evidence in one small zip file, which says nothing of who made it or where."""
