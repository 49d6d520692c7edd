fs = import('fs')

# Manual pages are found by name, so that none can be left out of an install.
find_pages = run_command('find', meson.current_source_dir(), '-path', '*/man/*.[1-8]', check: true)
foreach page : find_pages.stdout().strip().split('\n')
  if page != ''
    install_man('man' / fs.name(page))
  endif
endforeach

subdir('examples')
