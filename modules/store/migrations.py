"""The schema, as steps. Append only: a database's `user_version` counts the steps it has had."""

MIGRATIONS = (
    """
    CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        created REAL NOT NULL,
        updated REAL NOT NULL,
        head INTEGER  -- The last message of the branch that is shown.
    );
    CREATE INDEX chats_by_date ON chats (updated);

    -- A chat is a tree: messages with the same parent are versions of one another.
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        chat TEXT NOT NULL REFERENCES chats (id) ON DELETE CASCADE,
        parent INTEGER,
        role TEXT NOT NULL,
        text TEXT NOT NULL,
        created REAL NOT NULL,
        receipt TEXT  -- JSON. A reply without one was cut off, or is being written.
    );
    CREATE INDEX messages_by_chat ON messages (chat, parent);

    CREATE TABLE notebooks (
        id INTEGER PRIMARY KEY,
        text TEXT NOT NULL,
        revision INTEGER NOT NULL
    );
    INSERT INTO notebooks VALUES (1, '', 0);

    CREATE TABLE preferences (
        name TEXT PRIMARY KEY,
        value TEXT NOT NULL  -- JSON
    );
    """,
)
