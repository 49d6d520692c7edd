fs = import('fs')

# Pages are found by name, so that none can be left out of an install.
find_pages = run_command('find', meson.current_source_dir(), '-path', '*/man/*.[1-8]', check: true)
foreach page : find_pages.stdout().split('\n')
  if page != ''
    install_man('man' / fs.name(page))
  endif
endforeach

lowdown = find_program('lowdown', required: false)
reference_pages = []
find_pages = run_command('ls', meson.current_source_dir() / 'reference', check: true)
foreach source : lowdown.found() ? find_pages.stdout().split() : []
  page = fs.stem(source)
  section = page.split('.')[-1]
  folder = get_option('mandir') / 'man' + section
  reference_pages += custom_target(
    input: 'reference' / source,
    output: page,
    command: [files('markdown-to-man'), lowdown, meson.project_version(), '@INPUT@'],
    capture: true,
    install: true,
    install_dir: folder,
  )
  # The first name of "Name" is the page's own, and the others become links to it.
  names = fs.read('reference' / source).split('## Name')[1].split(' - ')[0]
  foreach name : names.replace(',', '').split()
    if name != fs.stem(page)
      install_symlink(name + '.' + section, pointing_to: page, install_dir: folder)
    endif
  endforeach
endforeach

manual_dir = get_option('datadir') / 'doc/dapple'
install_subdir(
  '.',
  install_dir: manual_dir,
  strip_directory: true,
  exclude_files: ['markdown-to-man', 'meson.build', 'examples/meson.build'],
)
install_data('../COPYING', install_dir: manual_dir)
# Installed, the README stands among the pages that it links to.
readme = custom_target(
  input: '../README.md',
  output: 'README.md',
  command: ['sed', 's|](doc/|](|g', '@INPUT@'],
  capture: true,
  install: true,
  install_dir: manual_dir,
)

subdir('examples')
