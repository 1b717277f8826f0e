//! Tower layers, a rules file and a statistics page for counterstore.
