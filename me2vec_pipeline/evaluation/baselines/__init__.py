"""The methods that ME2Vec is measured against, one file a method."""
