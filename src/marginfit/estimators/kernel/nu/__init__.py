"""The ν machines, in which a share of the rows takes the place of C or epsilon."""
