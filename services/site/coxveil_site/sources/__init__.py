"""A site's patient file, as a hospital exports it, read into the study's codes."""

from coxveil_site.sources.examination import examine, table_from_frame
from coxveil_site.sources.folder import site_files, site_name
from coxveil_site.sources.inference import Sample, infer_dictionary
from coxveil_site.sources.layout import Layout, Source, load_layout
from coxveil_site.sources.reading import read_table

__all__ = [
    "Layout",
    "Sample",
    "Source",
    "examine",
    "infer_dictionary",
    "load_layout",
    "read_table",
    "site_files",
    "site_name",
    "table_from_frame",
]
