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
    """
    CREATE TABLE files (
        digest TEXT PRIMARY KEY,  -- SHA-256
        added REAL NOT NULL,
        data BLOB NOT NULL
    );
    CREATE TABLE attachments (
        message INTEGER NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
        place INTEGER NOT NULL,
        file TEXT NOT NULL REFERENCES files (digest),
        name TEXT NOT NULL,
        PRIMARY KEY (message, place)
    );
    CREATE INDEX attachments_by_file ON attachments (file);
    -- A file goes with the last message that has it.
    CREATE TRIGGER drop_files AFTER DELETE ON attachments BEGIN
        DELETE FROM files
        WHERE digest = old.file AND NOT EXISTS (SELECT * FROM attachments WHERE file = old.file);
    END;
    """,
)
