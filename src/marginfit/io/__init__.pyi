from .data_files.libsvm import read_libsvm as read_libsvm
