from benchmarks.tables import PAGES, filled

for path in PAGES:
    path.write_text(filled(path.read_text("utf-8")), "utf-8")
