//! Elasticsearch and OpenSearch as cloud services offer them.
