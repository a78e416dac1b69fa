"""How an entity becomes a stored value: MessagePack, compressed with a dictionary that is kept in the same store."""
