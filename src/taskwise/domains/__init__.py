"""Domain generalisation (Shu, section 7): train on some domains for one that is never seen."""
