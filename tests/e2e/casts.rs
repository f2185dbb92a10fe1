//! Columns that `columns.cast` gives another form.
