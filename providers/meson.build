subdir('soft')
subdir('tcp')
subdir('shm')
subdir('verbs')
