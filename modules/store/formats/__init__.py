"""The files that people bring and take: chats, cards and our own export."""
