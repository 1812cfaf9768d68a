<DeleteResult><Error><Code>NoSuchKey</Code><Message>m</Message><Region>r</Region></Error></DeleteResult>
