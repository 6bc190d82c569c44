"""Newton steps under a penalty that makes weights zero, taken on few of the columns."""
