"""A site's patient file, as a hospital exports it, read into the study's codes."""

from coxveil_site.files.folder import site_files, site_name
from coxveil_site.files.inference import Sample, infer_dictionary
from coxveil_site.files.layout import Layout, Source, load_layout
from coxveil_site.files.reading import read_table, table_from_frame

__all__ = [
    "Layout",
    "Sample",
    "Source",
    "infer_dictionary",
    "load_layout",
    "read_table",
    "site_files",
    "site_name",
    "table_from_frame",
]
