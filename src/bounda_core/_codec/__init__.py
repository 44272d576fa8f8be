"""Between the values of a domain and the plain records that a store keeps."""
