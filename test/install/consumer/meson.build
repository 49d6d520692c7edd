project('consumer', 'c')

executable('open', 'open.c', dependencies: dependency('dat2'))
