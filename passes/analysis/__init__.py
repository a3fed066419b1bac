"""What passes find out about a module before they edit it."""
